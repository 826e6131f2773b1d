"""On the devices at hand, with random weights: are the fast paths right, and how fast are they?"""
