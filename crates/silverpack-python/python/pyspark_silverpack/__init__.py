"""Spark finds data sources by looking for a `DefaultSource` in packages named like this one."""

from silverpack.spark import SilverpackDataSource as DefaultSource

__all__ = ["DefaultSource"]
