"""The PC law, written once, and one short module for each family."""
