"""What a study will cost: the plan, the capacity and the dry run."""
