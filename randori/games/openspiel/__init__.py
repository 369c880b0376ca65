"""The adapter for OpenSpiel's games."""

from randori.games.openspiel.game import OpenSpiel

__all__ = ["OpenSpiel"]
