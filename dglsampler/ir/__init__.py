"""The IR that message passing lowers to, with its gradients, passes and executor. Not public."""
