"""A model on its way out: the folder, the card, ONNX and the Hub."""
