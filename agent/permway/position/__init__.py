"""Where the train is: distance, track and chainage."""
