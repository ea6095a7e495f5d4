"""Rays whose phase is wrapped or lost: find them, unwrap them, and fill them."""
