"""The plugin contract, as a test that any method's author can run."""

from wardgate.demo import write_sample
from wardgate.testing.checks import BrokenContract, check_method, plugin_hash

__all__ = ["BrokenContract", "check_method", "plugin_hash", "write_sample"]
