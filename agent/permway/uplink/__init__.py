"""MQTT: the messages, and the connection that carries them."""
