"""The physics-informed network. Only training needs torch: a trained network is evaluated with numpy."""
