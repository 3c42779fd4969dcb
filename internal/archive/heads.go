package archive

import "context"

// PutHead writes a signed head of a command or audit topic. The newest head is remembered as the newest copy of a
// topic's state is, so that a daemon that has seen no Parquet file still notices an empty, other or older store.
func (a *Archive) PutHead(ctx context.Context, topic, name string, content []byte) error {
	if err := a.Put(ctx, name, content); err != nil {
		return err
	}
	return a.memory.advanceState(topic, name)
}
