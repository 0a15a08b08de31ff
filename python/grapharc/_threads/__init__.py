"""What happens between a call and its stored thread before anything runs, on either engine."""
