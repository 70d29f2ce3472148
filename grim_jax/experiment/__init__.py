"""The impure shell: configs, the stage plan, the driver and the run folder."""
