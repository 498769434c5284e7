# Answers are imported by the test that needs them: some load TensorFlow or the CUDA simulator.
collect_ignore = ["answers"]
