"""Bundles: their manifest, their verification, and what older formats need."""

from protoserve.bundle.opening import Bundle, find_bundle, open_bundle, read_manifest

__all__ = ["Bundle", "find_bundle", "open_bundle", "read_manifest"]
