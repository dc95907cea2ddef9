"""The presets, which are installed as `imagerec.configs`."""
