"""Logging to MLflow. No module here imports MLflow until a store is used."""
