"""The ECG scorecard: any bundle on the public records, beside the shipped one.

A trial (`trials`) scores one record through `protoserve.ecg.score`, and fills a sheet with counts
and the times of its errors (`sheet`). A card keeps every record's counts (`card`). A row is a
figure of their sums (`rows`), so two cards can be compared record by record (`comparing`).
"""
