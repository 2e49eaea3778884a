"""Strips whose traits the ECG network has measured."""

from protoserve_training.kinds import Kind

KIND = Kind(features=lambda _: lambda feed: {"elements": feed["traits"]})
