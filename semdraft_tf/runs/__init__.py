"""Orchestration of a training run: devices, teachers, validation and checkpoint averaging."""
