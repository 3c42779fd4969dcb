package block

import "sync"

// The bytes of packed pages are used again, since new memory for each would keep the garbage collector busy.
// They are pooled by their size, in steps that waste little of a page.
const pageSizeStep, pageSizes = 2 << 10, 64

var sparePages [pageSizes]sync.Pool

// clonePage returns a page that has its own copy of the data.
func clonePage(page Page) Page {
	var room []byte
	if steps := (len(page.Data) + pageSizeStep - 1) / pageSizeStep; steps < pageSizes {
		if spare, found := sparePages[steps].Get().(*[]byte); found {
			room = *spare
		} else {
			room = make([]byte, 0, steps*pageSizeStep)
		}
	}
	page.Data = append(room, page.Data...)
	return page
}

// RecyclePages lets later runs use the memory of a run that a Gatherer emitted. Nothing may use its pages afterwards.
func RecyclePages(pages []Page) {
	for i := range pages {
		if steps := cap(pages[i].Data) / pageSizeStep; steps < pageSizes && pages[i].Packed {
			sparePages[steps].Put(new(pages[i].Data[:0]))
		}
		pages[i].Data = nil
	}
}
