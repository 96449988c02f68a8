"""Scheduled reports and alerts, and their delivery."""
