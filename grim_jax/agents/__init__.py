"""Teachers, and what they share with the LTM: acting, replay and evaluation."""
