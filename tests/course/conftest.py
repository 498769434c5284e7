# On a new machine this builds the font cache, which a lesson's first plot would otherwise announce.
import matplotlib.font_manager  # noqa: F401

# Answers are imported by the test that needs them: some load TensorFlow or the CUDA simulator.
collect_ignore = ["answers"]
