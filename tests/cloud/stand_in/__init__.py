"""Google's side of a rental, for the real gcloud, ssh and guard to talk to.

Every reply here was written from Google's documentation and gcloud's source, not recorded from the
real service.
"""
