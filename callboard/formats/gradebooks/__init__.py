"""Rosters as people save them, and grades as spreadsheets and LMSs take them."""
