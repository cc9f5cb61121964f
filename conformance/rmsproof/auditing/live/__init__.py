"""An audit inside a torch training loop. `watching` imports torch only once there is an optimizer."""
