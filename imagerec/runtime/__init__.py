"""What the process runs on: threads, MPI, the array library, atomic files and limits."""
