"""Supervised learning from recorded games of any board game."""
