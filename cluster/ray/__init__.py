"""Hosts a run on Ray. This file imports nothing, since `local` configures Ray before its import."""
