"""What `pysme tune` measures."""
