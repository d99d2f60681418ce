# `ground_truth` is the title that the answer should name. `tool` is a field of our own, so it goes to `metadata`.

- id: on-shelf
  input: Do you have Emma?
  ground_truth: Emma
  tool: find_book
- id: lower-case
  input: can i borrow emma
  ground_truth: Emma
  tool: find_book
- id: all-on-loan
  input: I'm looking for Kindred.
  ground_truth: Kindred
  tool: find_book
- id: by-author
  input: What do you have by Jane Austen?
  ground_truth: Emma
  tool: find_author
- id: one-loan
  input: My card is M-101. What have I borrowed?
  ground_truth: Kindred
  tool: find_member
- id: no-loans
  input: Is anything out on card M-103?
  tool: find_member

# Titles that are easy to mix up
- id: similar-title
  input: Do you have Dune?
  ground_truth: Dune
  tool: find_book
- id: sequel
  input: Do you have Dune Messiah?
  ground_truth: Dune Messiah
  tool: find_book
- id: with-article
  input: I'm looking for The Invisible Man.
  ground_truth: The Invisible Man
  tool: find_book
- id: without-article
  input: I'm looking for Invisible Man.
  ground_truth: Invisible Man
  tool: find_book

# Things that are not there
- id: no-such-book
  input: Do you have Middlemarch?
  tool: find_book
- id: missing-sequel
  input: Can I borrow Children of Dune?
  tool: find_book
- id: no-such-author
  input: Is there anything by Italo Calvino?
  tool: find_author
- id: no-such-member
  input: My card is M-999. What have I borrowed?
  tool: find_member
