// An item's images and PDFs.
"use strict";

// `imageUrl(digest, page)` gives a picture of a PDF's page, or the file itself if no page is named.
// It gives nothing for what a report file had no room for.
function describeAttachment(item, digest, imageUrl) {
  const pages = own(item.pdf_pages, digest);
  if (!pages) return Object.assign(element("img"), { src: imageUrl(digest), alt: "The item’s image" });
  const [picture, place] = [element("img"), element("span")];
  const [back, on] = [["Previous page", -1], ["Next page", 1]].map(([text, by]) => button("plain", () => turnTo(page + by), text));
  let page;
  function turnTo(wanted) {
    page = wanted;
    Object.assign(picture, { src: imageUrl(digest, page), alt: `Page ${page} of the item’s PDF` });
    place.textContent = `PDF, page ${page} of ${pages}`;
    [back.disabled, on.disabled] = [page === 1, page === pages];
  }
  const [hasPicture, canTurn] = [imageUrl(digest, 1), pages > 1 && imageUrl(digest, 2)];
  if (hasPicture) turnTo(1);
  else place.textContent = `PDF, ${counted(pages, "page")}`;
  const file = imageUrl(digest) && Object.assign(element("a", "", "Save the PDF"), { href: imageUrl(digest), download: `${item.id}.pdf` });
  const zoom = hasPicture && button("plain", () => zoom.setAttribute("aria-pressed", picture.classList.toggle("large")), "Enlarge");
  return element("figure", "pdf", element("figcaption", "", place, canTurn && [back, on], zoom, file), hasPicture && picture);
}
