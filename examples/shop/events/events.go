// Package events is all that the shop's two services know of each other.
package events

// The topics, as pipelines/ declares them. Every event's key is its order's id.
const (
	OrderTopic     = "order-events"
	InventoryTopic = "inventory-events"
)

// The event types.
const (
	OrderCreated      = "OrderCreated"
	InventoryReserved = "InventoryReserved"
	InventoryRejected = "InventoryRejected"
)

// Item is the payload of all three.
type Item struct {
	SKU      string `json:"sku"`
	Quantity int32  `json:"quantity"`
}
