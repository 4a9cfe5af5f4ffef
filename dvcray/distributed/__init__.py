"""All that touches Ray: the session, planning, and the jobs."""
