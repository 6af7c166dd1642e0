"""Will a segment need maintenance at its next inspection? A logistic model on principal components."""
