"""The MuJoCo ant on a wide floor of pictures, with a camera on its torso."""
