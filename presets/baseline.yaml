description: Refuses what no ordinary call contains.
