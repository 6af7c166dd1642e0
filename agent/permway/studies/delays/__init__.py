"""Delays from winter weather: a Cox model of primary delays and a Markov chain of arrival delays."""
