"""What the window knows of the rig, the scan and the maps. The pages show it and give it orders."""
