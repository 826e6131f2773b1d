"""Many runs from one config: listing them, costing them, running them."""
