"""Asks a toolgate gateway before each tool call, and reports how the call went."""

from toolgate_client.call import AllowedCall, Refused
from toolgate_client.client import Client, named_run

__all__ = ["AllowedCall", "Client", "Refused", "named_run"]
