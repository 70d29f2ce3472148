"""What a method is, the stages that it needs, and what each stage does."""
