"""Engines only project and backproject. Filters and weights stay outside them."""
