export * from './StockRTCEngine';
export { default } from './StockRTCEngine';
