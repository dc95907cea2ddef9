"""What the process runs on: threads, MPI, random streams, atomic files and limits."""
