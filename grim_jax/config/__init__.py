"""The settings of a whole run, their TOML files and the presets."""
