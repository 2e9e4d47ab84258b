"""AWS, Google Cloud and Azure: where their models are, and credentials that expire."""
