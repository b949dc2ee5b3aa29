"""After the quick start of Sentence Transformers: sentences are embedded and compared."""

import itertools

from sentence_transformers import SentenceTransformer

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
parts = (
    ["The weather", "Her old bicycle", "A letter from the bank", "The concert", "His garden"],
    ["was lovely", "seemed quite dreadful", "surprised everyone", "cost far too much"],
    ["today", "last spring", "on the way to the stadium", "in spite of the rain", "once again"],
    [".", "!", ", they said."],
)
sentences = [" ".join(words) for words in itertools.product(*parts)]


def main() -> list[float]:
    embeddings = model.encode(sentences)
    return [model.similarity(embeddings, embeddings).mean().item()]
