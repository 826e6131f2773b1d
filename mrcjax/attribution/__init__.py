"""Which sentences or documents an answer rests on."""
