"""Assets, checks, jobs, schedules and sensors. They are thin: the logic is in `steps`."""
