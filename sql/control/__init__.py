"""Documents, their audit trail and the job queue, on any of the transactional stores."""
