"""The type of each collection's documents. A field's name here is its key in MongoDB.

A field that a later release adds is `NotRequired`, since stored documents lack it. A read with a
projection has the same type, and only the fields that it asked for.

"Packed" fields hold JSON as text: see `common.documents.pack`.
"""
