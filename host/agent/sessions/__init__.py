"""Which history a message belongs to, and when that history starts anew."""
